"""A Flask service with three faults, for gunicorn."""

import extension
import flask
import numpy

app = flask.Flask(__name__)
_ACCOUNTS = {}
_HEADS = []


def describe(number):
    labels = [f"label {index} of account {number}" for index in range(20)]
    return {"number": number, "title": f"account {number}", "labels": labels}


@app.get("/account/<int:number>")
def account(number):
    if number not in _ACCOUNTS:
        _ACCOUNTS[number] = describe(number)  # no bound
    return flask.jsonify(_ACCOUNTS[number])


@app.get("/vector/<int:number>")
def vector(number):
    whole = numpy.full(1024, 0.5) * number
    _HEADS.append(whole[:4])  # keeps the whole
    return flask.jsonify(float(whole.sum()))


@app.get("/length/<int:number>")
def length(number):
    return flask.jsonify(extension.encoded_length(f"text {number} " * 100))  # calls C


@app.get("/healthy/<int:number>")
def healthy(number):
    return flask.jsonify(describe(number))
