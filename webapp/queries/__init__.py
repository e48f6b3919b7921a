"""For each list, one filter and one item shape, shared by its page, the API, exports and bulk actions."""
