"""Runs a Markdown page's Python blocks as one program, against the server under test."""

import os
import re
import subprocess
import sys
from pathlib import Path

page = Path(sys.argv[1]).read_text(encoding="utf-8")
blocks = re.findall(r"^```python\n(.*?)^```$", page, re.MULTILINE | re.DOTALL)
program = "\n".join(blocks)
if program.count("127.0.0.1:11211") != 1:
    sys.exit("the page's code must name the server once, as 127.0.0.1:11211")
program = program.replace("127.0.0.1:11211", f"127.0.0.1:{os.environ['SERVER_PORT']}")
subprocess.run([sys.executable, "-"], input=program.encode(), check=True)
print(f"{len(blocks)} blocks ran")
