import click

from streamsel.cli.demo import demo
from streamsel.cli.simulate import simulate


@click.group(commands=[demo, simulate])
@click.version_option(package_name="streamsel")
def main() -> None:
    """Pick the best expert, or the best state mapping, while the data arrives."""
