"""Compiles exported LaTeX on its own, and with its body pasted into two-column papers.

compile_latex.py FILE.tex... [--acl DIRECTORY_WITH_ACL_STY] [--out DIRECTORY]

Needs pdfLaTeX with booktabs, TikZ and IEEEtran. Fails on an error, an overfull box or a float that is too large.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

PACKAGES = r"\usepackage[T1]{fontenc}\usepackage{booktabs,graphicx,tikz}"
IEEE_PREAMBLE = r"\documentclass[conference]{IEEEtran}"
ACL_PREAMBLE = r"\documentclass[11pt]{article}\usepackage{acl}\usepackage{times}"


def list_faults(source: str, name: str, output_directory: Path, style_directory: Path | None) -> list[str]:
    (output_directory / f"{name}.tex").write_text(source)
    result = subprocess.run(
        ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", f"{name}.tex"],
        cwd=output_directory,
        env={**os.environ, "TEXINPUTS": f"{style_directory.resolve() if style_directory else '.'}:"},
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )
    faults = re.findall(r"^(?:!|Overfull|LaTeX Warning: Float too large).*", result.stdout, re.MULTILINE)
    return faults or ([f"exit code {result.returncode}"] if result.returncode else [])


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--acl", type=Path)
    parser.add_argument("--out", type=Path)
    arguments = parser.parse_args()
    preambles = {"ieee": IEEE_PREAMBLE} | ({"acl": ACL_PREAMBLE} if arguments.acl else {})
    fault_count = 0
    with tempfile.TemporaryDirectory() as temporary_directory:
        output_directory = arguments.out or Path(temporary_directory)
        output_directory.mkdir(exist_ok=True)
        for path in arguments.files:
            source = path.read_text()
            body = source[source.index(r"\begin{document}") :]
            sources = {"own": source} | {style: preamble + PACKAGES + body for style, preamble in preambles.items()}
            for style, text in sources.items():
                faults = list_faults(text, f"{path.stem}-{style}", output_directory, arguments.acl)
                print(f"{path} ({style}): {'; '.join(faults) or 'ok'}")
                fault_count += len(faults)
    sys.exit(fault_count > 0)


if __name__ == "__main__":
    main()
