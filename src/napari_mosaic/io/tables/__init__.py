"""Shot tables, as spreadsheets and lab programs save them."""
