from sessions.host import diffs
from sessions.patches import Line, numbered_lines, split_by_path
from sessions.wire.calls import ReadDiff
from tests.support.repos import commit, git

AWKWARD_NAMES = ["with space.txt", 'quo"te', "tab\there", "new\nline", "é/ü.txt", "a b/c", "*"]


def test_every_kind_of_change_is_listed_and_found_in_the_patch(source):
    base = git(source, "rev-parse", "HEAD")
    git(source, "mv", "greet.py", "rénamed.py")
    (source / "README.md").unlink()
    (source / "README.md").symlink_to("elsewhere")
    head = commit(source, {**dict.fromkeys(AWKWARD_NAMES, "diff --git a/x b/x\n"), "binary": "\0"})

    changes = diffs.changes(source / ".git", base, head)
    sections = split_by_path(diffs.patch(source / ".git", base, head))

    listed = {file.path: (file.status, file.old_path, file.binary) for file in changes.files}
    assert listed == {
        **dict.fromkeys(AWKWARD_NAMES, ("added", "", False)),
        "binary": ("added", "", True),
        "README.md": ("modified", "", False),
        "rénamed.py": ("renamed", "greet.py", False),
    }
    assert set(sections) == set(listed)
    only = ReadDiff(workspace="", base_commit=base, head_commit=head, paths=["*"])
    assert list(split_by_path(diffs.excerpt(source / ".git", only).patch)) == ["*"]


def test_lines_are_numbered_and_hidden_characters_are_shown():
    section = (
        "diff --git a/x b/x\nold mode 100644\nnew mode 100755\n--- a/x\n+++ b/x\n@@ -7,2 +9,2 @@\n"
        " same\r\n--- not a header\n+safe\u202e\x1b\n\\ No newline at end of file\n"
    )

    assert numbered_lines(section) == [
        Line("note", "old mode 100644"),
        Line("note", "new mode 100755"),
        Line("hunk", "@@ -7,2 +9,2 @@"),
        Line("context", "same", 7, 9),
        Line("removed", "-- not a header", 8, None),
        Line("added", "safe<U+202E><U+001B>", None, 10),
        Line("note", "No newline at end of file"),
    ]


def test_excerpts_add_up_to_the_whole_diff_with_its_line_numbers(source):
    base = commit(source, {"long": "".join(f"{number}\n" for number in range(9000))})
    lines = [f"{number}\n" * (number % 5) for number in range(9000)]
    head = commit(source, {"long": "".join(lines) + "x" * 10**6})
    call = ReadDiff(workspace="", base_commit=base, head_commit=head, paths=["long"])

    shown = []
    while call.first_line is not None:
        excerpt = diffs.excerpt(source / ".git", call)
        shown += numbered_lines(excerpt.patch)
        call.first_line = excerpt.next_line

    whole = numbered_lines(git(source, "diff", base, head) + "\n")
    code = [[each for each in side if each.old or each.new] for side in (shown, whole)]
    assert code[0][:-1] == code[1][:-1]
    assert "The rest of this line is too long to show" in [each.text for each in shown]
