"""The subprocess that builds one entry for `altrans.checker.export_cache`.

Arguments: the kind of entry, its source, its destination, and a file that receives the message of any error.
"""

import sys
from pathlib import Path

from altrans.errors import AltransError
from altrans.files import write_atomically


def build_entry(kind: str, source: str, destination: Path) -> None:
    # Imported here, so that a missing library is reported like any other error.
    import onnx

    from altrans.agents.export.exporter import export_policy
    from altrans.agents.export.onnx_graphs import build_image_encoder_graph
    from altrans.models.picture_config import PictureConfig
    from altrans.models.picture_encoders import load_picture_encoder

    with write_atomically(destination) as temporary_path:
        if kind == "policy":
            export_policy(Path(source), temporary_path, include_image_encoder=False)
        else:
            onnx.save(
                build_image_encoder_graph(load_picture_encoder(PictureConfig.model_validate_json(source))),
                temporary_path,
            )


def main() -> None:
    kind, source, destination, error_path = sys.argv[1:]
    try:
        return build_entry(kind, source, Path(destination))
    except ModuleNotFoundError as error:
        message = (
            f"{error.name} is not installed; install altrans with all its dependencies, or use an export"
        )
    except Exception as error:
        message = str(error) if isinstance(error, AltransError | OSError) else repr(error)
    Path(error_path).write_text(message, "utf-8", "backslashreplace")
    sys.exit(2)


if __name__ == "__main__":
    main()
