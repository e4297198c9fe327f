"""Runs the chosen comparisons. `run` beside this file sets them up."""

import argparse

import algebra
import completion
import components
import convolutional
import denoising
import operations
import patches
import recordings
import recovery
import scaling

TABLES = {
    "algebra": algebra.list_cases,
    "operations": operations.list_cases,
    "components": components.list_cases,
    "recovery": recovery.list_cases,
    "completion": completion.list_cases,
    "convolutional": convolutional.list_cases,
    "recordings": recordings.list_cases,
    "patches": patches.list_cases,
    "denoising": denoising.list_cases,
    "scaling": scaling.list_cases,
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("tables", nargs="*", help=f"any of {', '.join(TABLES)}; all by default")
parser.add_argument("--only", default="", help="run only the rows whose name holds this text")
arguments = parser.parse_args()
if unknown := set(arguments.tables) - set(TABLES):
    parser.error(f"there is no table {unknown.pop()}")

for table in arguments.tables or TABLES:
    columns = (table, *(scaling.COLUMNS if table == "scaling" else ("tubal", "Peer", "Ratio", "")))
    print(f"\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}")
    for name, case in TABLES[table]():
        if arguments.only in name:
            print(f"| {name} | {case()} |", flush=True)
