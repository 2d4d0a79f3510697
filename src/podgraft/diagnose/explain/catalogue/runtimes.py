"""What a container runtime says about a command, mount or variable that it cannot use."""

from podgraft.diagnose.explain.known_error import KnownError
from podgraft.kube.codes import Code

KNOWN_ERRORS = [
    KnownError(
        "executable file not found|exec: |exec /|exec format|exec user process",
        r'exec: \\*"[^\n]{1,500}?": (?:executable file not found|stat [^\n]{1,500}?no such file'
        r"|permission denied|is a directory)"
        r"|exec (?:/\S{1,200}:|user process caused:?) \"?(?:no such file or directory|permission denied)",
        Code.CONTAINER_CONFIG,
        "The container's command is not a program that the image can run. `command` is not read by a shell, "
        "so its first word must be the program alone. A volume mounted over the program hides it.",
        "correct `command`, with one word to an entry, or use an image that has the program",
    ),
    KnownError(
        "exec format error",
        "exec format error",
        Code.CONTAINER_CONFIG,
        "The program is built for another processor than the node's, or is a script with no #! line.",
        "build the image for the node's platform, or select nodes by kubernetes.io/arch",
    ),
    KnownError(
        "no command specified",
        "no command specified",
        Code.CONTAINER_CONFIG,
        "The image has no entrypoint, and the container no command.",
        "set `command`",
    ),
    KnownError(
        "error mounting|mount a directory onto",
        r"error mounting [^\n]{1,1500}?not a directory|trying to mount a directory onto a file",
        Code.CONTAINER_CONFIG,
        "A directory is mounted over a file, or the reverse. A subPath that is not a key of its volume "
        "becomes a directory.",
        "mount one file with a `subPath` that is exactly the key",
    ),
    KnownError(
        "error mounting|mountpoint",
        r"(?:error mounting|(?:create|make) mountpoint) [^\n]{1,1500}?read-only file system",
        Code.CONTAINER_CONFIG,
        "A mount lies inside another that is read-only, as those of Secrets and ConfigMaps are.",
        "mount the two side by side, or join them in one projected volume",
    ),
    KnownError(
        "nul byte|null byte|contain null|invalid UTF-8|invalid environment variable|setenv: ",
        r"value can'{1,2}t contain null|"
        r"(?:contains|contain a) null? byte|string field contains invalid UTF-8"
        r"|invalid environment variable \S{1,260} (?:value|contains)|setenv: invalid argument",
        Code.CONTAINER_CONFIG,
        "A variable's value is binary. Most often a Secret's `data` holds plain text that was decoded as "
        "base64.",
        "encode the value, or put it under `stringData`. Mount real binary data as a file",
    ),
    KnownError(
        "argument list too long",
        r"exec [^\n]{0,200}argument list too long",
        Code.CONTAINER_CONFIG,
        "The container's environment is too large: one value over 128 KiB, or the variables of thousands of "
        "Services.",
        "mount large values as files, or set `enableServiceLinks: false`",
    ),
    KnownError(
        "it is not a shared",
        "but it is not a shared (?:or slave )?mount",
        Code.CONTAINER_CONFIG,
        "A mount asks for mountPropagation, and the node's directory is not a shared mount.",
        "take mountPropagation out, or run `mount --make-rshared /` on the node",
    ),
    KnownError(
        "destination can",
        "destination can'{1,2}t be '{1,2}/'",
        Code.CONTAINER_CONFIG,
        "A volume is mounted at /, which would hide the whole image.",
        "give it a directory of its own as mountPath, or mount one file with subPath",
    ),
]
