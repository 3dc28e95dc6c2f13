"""Checks that the binding uses only what api.txt allows of the Java library. usage: check_api.py FOLDER_OF_CLASSES..."""

import re
import subprocess
import sys
from pathlib import Path

# Their callers have a Path or a Duration, or are not on Android.
MAY_NEED_26 = re.compile(r"java\.nio\.file\.Path|java\.time\.Duration|ebb\.FileRegion|ebb\.CarriedLibrary")


def read_levels():
    levels, level = {}, None
    for line in Path(__file__).with_name("api.txt").read_text().splitlines():
        if line.startswith("["):
            level = line.strip("[]")
        elif line and not line.startswith("#"):
            levels[line] = level
    return levels


def uses(folders):
    """Each member of the Java library that the classes name, with the class and the method that does."""
    files = sorted(file for folder in folders for file in Path(folder).rglob("*.class"))
    listing = subprocess.run(
        ["javap", "-private", "-verbose", *files], check=True, capture_output=True, text=True
    )
    owner = method = ""
    for line in listing.stdout.splitlines():
        if found := re.match(r"  this_class: .*// (\S+)", line):
            owner, method = found[1].replace("/", "."), ""
        elif re.match(r"  [a-z].*[(){}].*;$", line):
            method = line.strip()
        elif found := re.search(
            r"(?:// (?:Interface)?Method|// Field|^ +(?:\d+: )?#\d+ REF_\w+) (java/\S+)", line
        ):
            yield found[1].replace('"', ""), f"{owner}: {method}"


def main(*folders):
    levels, used = read_levels(), sorted(set(uses(folders)))
    problems = [
        f"{member} is not in api.txt, and is used by {user}" for member, user in used if member not in levels
    ]
    problems += [
        f"{member} needs API level 26, and is used by {user}"
        for member, user in used
        if levels.get(member) == "26" and not MAY_NEED_26.search(user)
    ]
    problems += [f"{member} is in api.txt, and is not used" for member in levels.keys() - dict(used).keys()]
    sys.exit("\n".join(problems) or None)


if __name__ == "__main__":
    main(*sys.argv[1:])
