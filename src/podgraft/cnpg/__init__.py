"""The CloudNativePG plugin: it grafts database pods, archives WAL, and takes and restores backups."""

PLUGIN_NAME = "cnpg.podgraft.dev"
# The instance manager takes the socket's file name for the plugin's name.
SOCKET_PATH = f"/plugins/{PLUGIN_NAME}"
