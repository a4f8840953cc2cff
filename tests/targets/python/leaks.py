"""Keeps one kind of object, among much garbage of the same kinds, until its input ends."""

import json
import sys
import threading
import time


class Ticket:
    def __init__(self, number):
        self.number = number
        self.open = True


class Desk:
    backlog = []


KEPT = []
BY_NUMBER = {}


def title(number):
    return "ticket number %d, which is still open" % number


def keep_string(number):
    BY_NUMBER[number] = title(number)  # string


def keep_instance(number):
    Desk.backlog.append(Ticket(number))  # instance


def keep_tuple(number):
    KEPT.append((number, None, None, None, None, None, None, None))  # tuple


def keep_list(number):
    KEPT.append([None, None, number, None])  # list


def keep_dict(number):
    KEPT.append({"number": number, "open": True})  # dict


def keep_nothing(number):
    title(number)


def make_garbage(number):
    for _ in range(10):
        title(number)
        Ticket(number)
        wide = (number, None, None, None, None, None, None, None)
        json.loads(json.dumps({"number": number, "parts": [wide, [None, None, number, None]]}))


def work(keep):
    for number in range(1000, sys.maxsize):
        make_garbage(number)
        keep(number)
        if number % 10 == 0:
            time.sleep(0.002)  # It is paced, as a service is.


threading.Thread(target=work, args=[globals()["keep_" + sys.argv[1]]], daemon=True).start()
print("ready", flush=True)
sys.stdin.read()
