"""Makes names of every kind from the text in $SECRET. Imported by objects_main.py."""

import collections
import dataclasses
import json
import os
import sys
import types

import extension


def secret(kind):
    return f"{kind}_{os.environ['SECRET']}"


def rows():
    return [bytes(500) for _ in range(1000)]


class Account:
    def __init__(self):
        self.sessions = rows()


settings = types.SimpleNamespace()
settings.only_at_top_level = rows()

users = json.loads(
    json.dumps({secret("json"): []}), object_hook=lambda fields: types.SimpleNamespace(**fields)
)
getattr(users, secret("json")).extend(rows())

account = Account()
setattr(account, secret("set"), rows())
globals()[secret("global")] = rows()

slotted = type("Slots", (), {"__slots__": [secret("slot")]})()
setattr(slotted, secret("slot"), rows())

# These two compile code that spells their fields.
record = dataclasses.make_dataclass(secret("Record"), [secret("field")])(rows())
Pair = collections.namedtuple(secret("Pair"), [secret("first")], module=__name__)
pairs = [Pair(row) for row in rows()]

Made = type(secret("Class"), (), {"rows": rows()})
made = Made()
made.rows = rows()
for _ in range(1000):
    extension.call_and_forget(Made)

sys.modules[secret("module")] = types.ModuleType(secret("module"))
sys.modules[secret("module")].rows = rows()
