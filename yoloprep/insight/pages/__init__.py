"""The web pages that `report` and `audit` write."""
