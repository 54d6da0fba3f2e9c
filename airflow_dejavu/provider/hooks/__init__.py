"""Adapts the stock hooks to the script runners. Any private member of Airflow belongs here."""
