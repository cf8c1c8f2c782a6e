"""The `codegen` command."""


def main() -> None:
    from codegen.cli.app import run

    run()
