"""The steps that list the cases, map them, and make the page that browses them."""
