"""The git work of shipping a workspace's branch."""
