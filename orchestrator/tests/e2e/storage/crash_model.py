"""Does random operations and syncs, and works out by itself what a power loss should leave.

Usage: crash_model.py act SEEDS, then after the power loss crash_model.py check SEEDS
"""

import os
import pickle
import random
import sys


class Node:
    def __init__(self, empty):
        self.now, self.synced = empty.copy(), empty.copy()


def paths(node, path):
    yield path, node
    if isinstance(node.now, dict):
        for name, child in sorted(node.now.items()):
            yield from paths(child, f"{path}/{name}")


def survivors(node):
    if isinstance(node.synced, dict):
        return {name: survivors(child) for name, child in node.synced.items()}
    return bytes(node.synced)


def on_disk(path):
    if os.path.isdir(path):
        return {name: on_disk(f"{path}/{name}") for name in os.listdir(path)}
    with open(path, "rb") as file:
        return file.read()


def sync(path, node):
    descriptor = os.open(path, os.O_RDONLY)
    os.fsync(descriptor)
    os.close(descriptor)
    node.synced = node.now.copy()


def change_file(dice, path, node):
    offset = dice.randrange(10000)
    node.now.extend(bytes(max(0, offset - len(node.now))))
    if dice.random() < 0.3:
        os.truncate(path, offset)
        del node.now[offset:]
    else:
        data = dice.randbytes(dice.randrange(1, 6000))
        with open(path, "r+b", 0) as file:
            os.pwrite(file.fileno(), data, offset)
        node.now[offset : offset + len(data)] = data


def change_folder(dice, path, node, everything):
    name = dice.choice("abcd")
    entry, child = f"{path}/{name}", node.now.get(name)
    other_path, other = dice.choice([it for it in everything if isinstance(it[1].now, dict)])
    new_name = dice.choice("abcd")
    target = f"{other_path}/{new_name}"
    if child is None and dice.random() < 0.3:
        os.mkdir(entry)
        node.now[name] = Node({})
    elif child is None:
        open(entry, "x").close()
        node.now[name] = Node(bytearray())
    elif dice.random() < 0.4:
        (os.rmdir if isinstance(child.now, dict) else os.unlink)(entry)
        del node.now[name]
    elif dice.random() < 0.2:
        os.link(entry, target)
        other.now[new_name] = child
    # A folder with two synced names has no place in this model, so folders stay with their parent.
    elif other.now.get(new_name) is not child and (
        other is node or not isinstance(child.now, dict)
    ):
        os.rename(entry, target)
        other.now[new_name] = node.now.pop(name)


def act(root, dice):
    os.mkdir(root)
    top = Node({})
    sync(".", Node({}))
    for step in range(200):
        everything = list(paths(top, root))
        path, node = dice.choice(everything)
        if step == 100:
            for pair in everything:
                sync(*pair)
        elif dice.random() < 0.1:
            sync(path, node)
        elif isinstance(node.now, bytearray):
            change_file(dice, path, node)
        else:
            try:
                change_folder(dice, path, node, everything)
            except OSError:
                pass
    return survivors(top)


seeds = range(int(sys.argv[2]))
if sys.argv[1] == "act":
    with open("/tmp/expected", "wb") as file:
        pickle.dump([act(str(seed), random.Random(seed)) for seed in seeds], file)
else:
    with open("/tmp/expected", "rb") as file:
        expected = pickle.load(file)
    assert any(expected)
    wrong = [seed for seed in seeds if on_disk(str(seed)) != expected[seed]]
    assert not wrong, f"wrong for the seeds {wrong}"
