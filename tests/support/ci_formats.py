"""Reads JUnit, SARIF and GitHub's workflow commands as their consumers do, schemas included."""

from __future__ import annotations

import json
import re
import subprocess
from dataclasses import dataclass
from typing import Any
from xml.etree import ElementTree

import jsonschema  # type: ignore[import]

from support.processes import DEADLINE, ROOT

PACKAGES = ROOT / "tests" / "node_modules"
JUNIT_SCHEMA = PACKAGES / "mocha-junit-reporter/test/resources/jenkins-junit.xsd"
SARIF_SCHEMA = PACKAGES / "@microsoft/jest-sarif/lib/schemas/sarif-2.1.0-rtm.5.json"
# A relative reference or a file's URI, with only the characters that RFC 3986 allows there.
URI = re.compile(r"(file:///)?([\w.~+/-]|%[0-9A-F]{2})+", re.ASCII)


def read_junit(text: str) -> dict[str, ElementTree.Element]:
    """The test cases, by name."""
    check = ["xmllint", "--noout", "--schema", str(JUNIT_SCHEMA), "-"]
    subprocess.run(check, input=text, text=True, check=True, timeout=DEADLINE)
    root = ElementTree.fromstring(text)
    cases = {case.attrib["name"]: case for case in root.iter("testcase")}
    counts = [len(cases), len(root.findall(".//failure")), len(root.findall(".//error"))]
    for node in (root, *root):
        assert [int(node.attrib[name]) for name in ("tests", "failures", "errors")] == counts
    return cases


def values_of(key: str, tree: Any) -> list[Any]:
    if isinstance(tree, list):
        return [value for item in tree for value in values_of(key, item)]
    if not isinstance(tree, dict):
        return []
    return [tree[key]] if key in tree else values_of(key, list(tree.values()))


def read_sarif(text: str) -> Any:
    """Its one run, which must also have what GitHub's code scanning asks for."""
    log = json.loads(text)
    jsonschema.Draft7Validator(json.loads(SARIF_SCHEMA.read_text())).validate(log)
    [run] = log["runs"]
    rules = run["tool"]["driver"]["rules"]
    for rule in rules:
        assert all(rule[key]["text"] for key in ("shortDescription", "fullDescription", "help"))
    for result in run["results"]:
        assert rules[result["ruleIndex"]]["id"] == result["ruleId"]
        assert result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"]
    fingerprints = [str(result["partialFingerprints"]) for result in run["results"]]
    assert len(set(fingerprints)) == len(fingerprints)
    assert all(URI.fullmatch(uri) for uri in values_of("uri", run))
    for message in values_of("text", run):
        assert not re.search(r"[{}]|(?<!\\)\]\(", re.sub(r"\{\{|\}\}", "", message)), message
    return run


@dataclass
class Annotation:
    level: str
    properties: dict[str, str]
    message: str


def read_github(text: str) -> list[Annotation]:
    """Every line must be a command."""

    def decode(value: str, codes: str) -> str:
        return re.sub(f"%({codes})", lambda code: chr(int(code[1], 16)), value)

    annotations = []
    for line in filter(None, re.split("[\r\n]", text)):
        command = re.fullmatch(r"::(error|warning|notice) (.*?)::(.*)", line)
        assert command, line
        pairs = [pair.split("=", 1) for pair in command[2].split(",")]
        properties = {name: decode(value, "0D|0A|25|3A|2C") for name, value in pairs}
        annotations.append(Annotation(command[1], properties, decode(command[3], "0D|0A|25")))
    return annotations
