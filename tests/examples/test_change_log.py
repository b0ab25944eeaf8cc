import random
import subprocess


def test_the_change_log_example_ends_with_the_sources_table_though_it_and_the_server_are_killed(headrace):
    rng, table, lines = random.Random(1), {}, []
    for number in range(1, 3001):
        key = rng.randrange(300)
        if rng.random() < 0.3:
            table.pop(key, None)
            lines.append(f"{number} delete {key}\n")
        else:
            table[key] = f"name {number}"
            lines.append(f"{number} upsert {key} name {number}\n")
    columns = ("--columns", "id BIGINT, name VARCHAR", "--key", "id")
    headrace.run("table", "create", "users", "--lake", "lake", *columns)

    for count in (400, 1200):
        server = headrace.serve()
        command = ["example_change_log", server.address]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as replay:
            replay.stdin.write("".join(lines[: count + 200]))
            replay.stdin.flush()
            while int(replay.stdout.readline()) < count:
                pass
            server.kill()
            replay.kill()
        server.wait()

    server = headrace.serve()
    command = ["example_change_log", server.address]
    done = subprocess.run(command, input="".join(lines), capture_output=True, text=True, check=True)
    assert 1200 < int(done.stdout.split()[0]) <= 1600
    server.terminate()
    assert server.wait() == 0
    assert sorted((int(key), name) for key, name in headrace.rows("users")) == sorted(table.items())
