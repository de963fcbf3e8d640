"""`rlrun export RUN [env.KEY=VALUE ...]`: a checkpoint as one ONNX file."""

import rlrun
from rlrun.cli.options import Parser, add_checkpoint_options, out_file, policy_arguments
from rlrun.core.terminal import say
from rlrun.core.text import table


def run(arguments: list[str]) -> int:
    parser = Parser(prog="rlrun export", description="Write a policy as ONNX, and verify it.")
    add_checkpoint_options(parser)
    parser.add_argument("--out", metavar="FILE", help="default: RUN/policy.onnx")
    options = parser.parse_intermixed_args(arguments)

    path = out_file(options, "policy", ".onnx")
    rlrun.export_onnx(options.run, path, **policy_arguments(options))

    import onnx

    from rlrun.export.graph import signature
    from rlrun.export.verify import OBSERVATIONS

    model = onnx.load_model_from_string(path.read_bytes())
    facts = {each.key: each.value for each in model.metadata_props}
    say(f"Wrote {path}, from the {facts['checkpoint']} checkpoint (step {int(facts['step']):,}).")
    say(table(["", "name", "type", "shape"], signature(model)))
    has_memory = any(each.name == "state" for each in model.graph.input)
    seen = "steps or more, in whole episodes" if has_memory else "observations from the env"
    say(f"Verified: onnxruntime acts as rlrun does on {OBSERVATIONS:,} {seen}.")
    return 0
