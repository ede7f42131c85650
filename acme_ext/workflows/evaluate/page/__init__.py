"""`report.html`: an evaluation as one page that needs no network and no script."""
