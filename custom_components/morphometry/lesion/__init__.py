"""The size, shape and neck of each intracranial aneurysm."""
