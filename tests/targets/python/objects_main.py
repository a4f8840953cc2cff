"""Runs each line that it is given, and answers with the line's value."""

import sys

print("ready", flush=True)
for line in sys.stdin:
    try:
        code = compile(line, "<line>", "eval")
    except SyntaxError:
        code = compile(line, "<line>", "exec")
    print(eval(code), flush=True)
