import random
import subprocess

RECORDS = [f"record {n}" for n in range(30_000)]


def start_consumer(headrace, server):
    command = ["example_consumer", server.address, "events.log"]
    headrace.processes.append(subprocess.Popen(command, cwd=headrace.folder, stdout=subprocess.PIPE))
    return headrace.processes[-1]


def test_a_consumer_that_is_killed_at_random_loads_each_record_once(headrace):
    headrace.write("events.log", "\n".join(RECORDS) + "\nnot yet a whole line")
    server = headrace.serve()
    dice = random.Random(3)
    for _ in range(15):
        consumer = start_consumer(headrace, server)
        for _ in range(dice.randrange(1, 8)):
            consumer.stdout.readline()
        consumer.kill()
        if dice.random() < 0.3:
            server.kill()
            server.wait()
            server = headrace.serve()
    assert start_consumer(headrace, server).wait(60) == 0
    assert headrace.rows("events") == [[record] for record in RECORDS]


def test_consumers_that_race_for_one_position_load_each_record_once(headrace):
    headrace.write("events.log", "\n".join(RECORDS) + "\n")
    server = headrace.serve()
    consumers = [start_consumer(headrace, server) for _ in range(3)]
    assert [consumer.wait(60) for consumer in consumers] == [0, 0, 0]
    assert headrace.rows("events") == [[record] for record in RECORDS]
