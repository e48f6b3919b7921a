"""What only document providers offer: polling, results, submissions and imports."""
