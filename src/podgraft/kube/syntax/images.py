"""Image names as a container runtime reads them."""


def full_name(image: str) -> str:
    """`redis` is `docker.io/library/redis`. The tag or digest stays as it is."""
    first, slash, rest = image.partition("/")
    if slash and first in ("docker.io", "index.docker.io"):
        image = rest
    elif slash and ("." in first or ":" in first or first == "localhost"):
        return image
    return f"docker.io/{image}" if "/" in image else f"docker.io/library/{image}"


def is_floating(image: str) -> bool:
    """Whether the name means `latest`, which Kubernetes pulls anew each time by default."""
    name, at, _ = image.partition("@")
    tag = name.rpartition("/")[2].partition(":")[2]
    return tag == "latest" or not (tag or at)
