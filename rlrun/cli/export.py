"""`rlrun export RUN`: a checkpoint as one ONNX file."""

import importlib.util

from rlrun.cli.options import add_checkpoint_options, output_file
from rlrun.cli.output import Parser, say, table
from rlrun.errors import missing_extra


def run(arguments: list[str]) -> int:
    parser = Parser(prog="rlrun export", description="Write a policy as ONNX, and verify it.")
    add_checkpoint_options(parser)
    parser.add_argument("--out", metavar="FILE", help="default: RUN/policy.onnx")
    options = parser.parse_args(arguments)
    packages = ["onnx", "onnxruntime", "onnxscript"]
    if not all(map(importlib.util.find_spec, packages)):
        raise missing_extra("Exporting", "onnx", " ".join(packages))

    from rlrun.assemble.loading import load_saved
    from rlrun.export.graph import signature
    from rlrun.export.policy import to_onnx
    from rlrun.export.verify import verify
    from rlrun.runs.files import replacing

    saved = load_saved(options.run, options.checkpoint)
    with replacing(path := output_file(options, "policy", ".onnx")) as draft:
        model = to_onnx(saved)
        draft.write_bytes(model.SerializeToString())
        count = verify(draft, saved)
    say(f"Wrote {path}, from the {saved.checkpoint} checkpoint (step {saved.step:,}).")
    say(table(["", "name", "type", "shape"], signature(model)))
    say(f"Verified: onnxruntime acts as rlrun does on {count:,} observations from the env.")
    return 0
