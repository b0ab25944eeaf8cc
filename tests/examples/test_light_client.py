import shutil
import subprocess


def test_arrays_reach_a_lake_from_a_program_without_arrow(headrace, read_lake):
    program = shutil.which("example_light_client")
    libraries = subprocess.run(["ldd", program], capture_output=True, text=True, check=True).stdout
    assert "libabsl" in libraries and "arrow" not in libraries

    sent = subprocess.run([program, headrace.serve().address], capture_output=True, text=True, timeout=120)
    assert (sent.stdout, sent.stderr) == ("committed 3000000 rows\n", "")
    scanned = headrace.run("scan", "numbers", "--lake", "lake", "--format", "csv").stdout
    assert scanned.split() == ["n", *map(str, range(3_000_000))]
