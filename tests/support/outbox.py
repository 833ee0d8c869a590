"""An application's database, which is an SQLite file or a PostgreSQL URL."""

import sqlite3
from contextlib import closing

import psycopg

from duebell.outbox import Outbox, Relay

outbox = Outbox()


def sqlalchemy_url(database, *, postgres="psycopg", sqlite="pysqlite"):
    if database.startswith("postgres"):
        return database.replace("://", f"+{postgres}://")
    return f"sqlite+{sqlite}:///{database}"


def connect(database):
    return closing((psycopg if database.startswith("postgres") else sqlite3).connect(database))


def drain(database, bell):
    with Relay(database, bell) as relay:
        relay.drain()
    return relay.moved, relay.refused


def left(app):
    rows = app.execute("SELECT id, error FROM duebell_outbox ORDER BY number").fetchall()
    app.commit()
    return rows
