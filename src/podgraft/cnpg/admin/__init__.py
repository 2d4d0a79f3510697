"""What an administrator runs against a Cluster from their own machine: `status`, `verify`, `drill`, `why`.

It needs only the API server, and none of the extra `cnpg`.
"""
