"""Prints results as Markdown."""


def figures(measure, unit, by_name):
    print(
        f"\n{measure}, {unit}: "
        + ", ".join(f"{name} {value:,.{1 if value >= 10 else 2}f}" for name, value in by_name.items()),
        flush=True,
    )


def target(name, value, most):
    print(f"- {name}: {value:.3g}, at most {most:g}: {'met' if value <= most else 'MISSED'}", flush=True)
