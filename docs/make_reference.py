"""Writes reference.md from the docstrings: `python docs/make_reference.py`."""

import inspect
import re
from pathlib import Path

import hornbeam
import hornbeam.dask
import hornbeam.plot

PAGE = Path(__file__).with_name("reference.md")
OPENING = """# API reference

Written by `docs/make_reference.py` from the docstrings, which `help()` shows too. An entry that
an earlier class has word for word links to that class. Estimators also have scikit-learn's
`get_params`, `set_params` and, if they predict a target, `score`."""


def one_line(text):
    return " ".join(text.split())


def sections(thing):
    """The opening text, and by numpydoc heading a list of (name, type, description)."""
    opening, *rest = re.split(r"^(\w+)\n-+\n", inspect.getdoc(thing) or "", flags=re.MULTILINE)
    entry = re.compile(r"^(\S.*?)(?: : (.*))?\n((?: .*\n?)+)", re.MULTILINE)
    return opening.strip(), {
        title: [
            (name, re.sub(r", default=.*", "", kind), one_line(text))
            for name, kind, text in entry.findall(body)
        ]
        for title, body in zip(rest[::2], rest[1::2], strict=True)
    }


def call(name, function):
    signature = inspect.signature(function)
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in signature.parameters.values()
        if parameter.name != "self"
    ]
    return f"{name}{inspect.Signature(parameters)}"


def members(cls):
    """The public methods and properties that hornbeam defines, as entries."""
    found = {}
    for base in reversed(cls.__mro__):
        for name, member in vars(base).items() if base.__module__.startswith("hornbeam") else ():
            member = getattr(member, "fn", member)  # a method that is only sometimes available
            if name.startswith(("_", "set_")) or not member.__doc__:
                continue
            if inspect.isfunction(member):
                found[name] = call(name, member), "", one_line(member.__doc__)
            elif isinstance(member, property):
                found[name] = name, "", one_line(member.__doc__)
    return [found[name] for name in sorted(found)]


def describe(name, thing, first_seen):
    opening, lists = sections(thing)
    parts = [f"### {name}", f"`{call(name, thing)}`", opening]
    if inspect.isclass(thing):
        listed = {key for entry in lists.get("Attributes", ()) for key in entry[0].split(", ")}
        lists["Methods and properties"] = [m for m in members(thing) if m[0] not in listed]
    for title, entries in lists.items():
        lines, shared = [], {}
        for entry in entries:
            owner = first_seen.setdefault(entry, name) if inspect.isclass(thing) else name
            if owner == name:
                lines.append(f"- `{entry[0]}`{f' ({entry[1]})' if entry[1] else ''}: {entry[2]}")
            else:
                shared.setdefault(owner, []).append(f"`{entry[0].partition('(')[0]}`")
        lines += [
            f"- As in [{owner}](#{owner.lower()}): {', '.join(names)}"
            for owner, names in shared.items()
        ]
        parts += [f"{title}:", "\n".join(lines)]
    return parts


def reference():
    parts, first_seen = [OPENING], {}
    for module in (hornbeam, hornbeam.export, hornbeam.plot, hornbeam.dask):
        parts.append(f"## {module.__name__}")
        for name in sorted(module.__all__):
            if callable(thing := getattr(module, name)):
                parts += describe(name, thing, first_seen)
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
