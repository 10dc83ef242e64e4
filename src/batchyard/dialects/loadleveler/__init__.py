"""IBM LoadLeveler: job command files, `llsubmit`, `llq` and `llcancel`."""
