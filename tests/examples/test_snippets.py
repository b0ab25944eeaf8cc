import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def words(text):
    return " ".join(text.split())


def test_each_snippet_of_the_embedding_page_is_part_of_a_file_that_is_built():
    files = [path for folder in ("examples", "tests") for path in (ROOT / folder).rglob("*")]
    built = [
        words(path.read_text())
        for path in files
        if path.suffix in (".c", ".cc") or path.name == "CMakeLists.txt"
    ]
    snippets = re.findall(
        r"^```(?:c|cpp|cmake)\n(.*?)^```", (ROOT / "docs/embedding.md").read_text(), re.S | re.M
    )
    assert len(snippets) >= 8
    assert [snippet for snippet in snippets if not any(words(snippet) in text for text in built)] == []
