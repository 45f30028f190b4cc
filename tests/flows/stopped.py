"""Commands that hold a stopped home, run in this process."""

import os

import psutil


def run_and_release_lock(watchgate, *arguments):
    """Lets go of the home afterwards, as the end of the command's own process would."""
    before = psutil.Process().open_files()
    ran = watchgate(*arguments)
    for file in psutil.Process().open_files():
        if file.path.endswith("/up.lock") and file not in before:
            os.close(file.fd)
    return ran
