"""The requests and answers of every call. The server, the clients and the embedded engine all share them."""
