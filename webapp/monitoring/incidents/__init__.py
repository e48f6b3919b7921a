"""Problems with one cause, grouped. They are derived from stored rows, and nothing else raises them."""
