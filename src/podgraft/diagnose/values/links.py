"""Finds a port number that a Service's link variable fills with a URL.

For a Service `redis` the kubelet sets `REDIS_PORT=tcp://IP:6379` in every container of the namespace. A
program that reads that name as its port, and has a default for it, breaks once the Service exists.
"""

import re
from collections.abc import Iterator

from podgraft.diagnose.template_rules import is_patchable
from podgraft.diagnose.values.container_text import defined_names, texts
from podgraft.diagnose.values.surroundings import Surroundings
from podgraft.diagnose.wording import name_of, patch_command
from podgraft.kube.codes import Code
from podgraft.kube.fields.paths import Key, format_path, put
from podgraft.kube.fields.shapes import ANY
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import Obj, containers, display_name, pod_template, template_path
from podgraft.kube.pod.service_links import ServiceLink, wants_links

# After a host's colon or a port flag, or with a number as its default.
_AS_NUMBER = re.compile(r"(?:[\w)}]:|port[= ]|-p )\"?\$[({]?(\w+_PORT)\b(?!#)|\$\{(\w+_PORT):?[-=][0-9]+\}")


def describe(name: str, link: ServiceLink) -> str:
    return f"The kubelet sets {name} to {link.value}, because Service {name_of(link.service)} exists"


def turn_links_off(obj: Obj, name: str) -> str:
    """The fix for a link variable that a program takes for its own setting."""
    if not is_patchable(obj):
        return f"set `enableServiceLinks: false` in the pod's spec, or define {name}"
    patch = put({}, (*(template_path(obj) or ()), "spec", "enableServiceLinks"), False, ANY)
    return f"{patch_command(obj, patch, '--type=merge')}\nor define {name} in env"


def links_used_as_numbers(obj: Obj, around: Surroundings) -> Iterator[Finding]:
    template = pod_template(obj) or {}
    for field, container in containers(template) if around.links and wants_links(template) else ():
        used = [
            (found[1] or found[2], bool(found[2]), text.path)
            for text in texts(container)
            for found in _AS_NUMBER.finditer(text.value)
        ]
        defined, is_complete = defined_names(container, around) if used else ((), True)
        for name, has_default, path in dict.fromkeys(used):
            link = around.links.get(name)
            if link is None or not link.is_url_port or name in defined:
                continue
            unless = "" if is_complete else ", unless envFrom has it"
            message = f"{describe(name, link)}{unless}. Here it is used as a number."
            number = f"write {name.removesuffix('PORT')}SERVICE_PORT, which is the number, or define {name}"
            fix = turn_links_off(obj, name) if has_default else number
            severity = Severity.WARNING if is_complete else Severity.NOTE
            place = format_path(("spec", field, Key(container["name"]), *path))
            yield Finding(Code.SERVICE_LINK, severity, display_name(obj), place, message, fix)
