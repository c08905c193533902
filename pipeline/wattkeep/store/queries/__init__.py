"""Every question that a view or a plan asks of a run, with typed answers.

A module holds the row types and the queries of one subject. SQL stays in here, so a new column or
another store changes no view. A finished run and a live page's recent results answer alike.
"""
