"""A client of the test's Ceph. Only Debian's Python has the bindings, so this runs there, as a program.

CONFIG ask JSON...    sends commands to the monitor
CONFIG create         makes the image
CONFIG read           prints each writer's counter
CONFIG write WRITER   does that too, and then counts up in its own block, printing how each write ended
"""

import json
import sys
import time

import rados
import rbd

POOL, IMAGE, BLOCK, WRITERS = "rbd", "data", 4096, ("old", "new")
MOST_WRITES = 20_000


def counters(image):
    return {name: int.from_bytes(image.read(place * BLOCK, 8), "big") for place, name in enumerate(WRITERS)}


def write(image, name):
    for number in range(1, MOST_WRITES):
        try:
            image.write(number.to_bytes(8, "big"), WRITERS.index(name) * BLOCK)
            print(json.dumps({"wrote": number}), flush=True)
        except rbd.OSError as error:
            print(json.dumps({"errno": error.errno}), flush=True)
        time.sleep(0.02)


def main(config, verb, *arguments):
    with rados.Rados(conffile=config) as cluster:
        if verb == "ask":
            for command in arguments:
                failed, _, said = cluster.mon_command(command, b"")
                if failed:
                    sys.exit(f"{command}: {said}")
        elif verb == "create":
            # With no exclusive lock, nothing but the blocklist keeps two writers apart.
            rbd.RBD().create(cluster.open_ioctx(POOL), IMAGE, 1 << 22, features=rbd.RBD_FEATURE_LAYERING)
        else:
            with rbd.Image(cluster.open_ioctx(POOL), IMAGE) as image:
                print(json.dumps(counters(image)), flush=True)
                if verb == "write":
                    write(image, *arguments)


if __name__ == "__main__":
    main(*sys.argv[1:])
