"""A gallery of short games to read, run and copy. `oddsmith run NAME` takes any module's name."""
