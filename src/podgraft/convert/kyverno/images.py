"""Kyverno's variable `images`, made from the text of each container's image.

Kyverno does not put `library/` in front of a short name, as a runtime does. So its `path` is not the
`repository` of a graft's `image`.
"""

from dataclasses import replace
from functools import partial

from podgraft.convert.grafts.comparisons import comparison
from podgraft.convert.grafts.formula import atom
from podgraft.convert.grafts.terms import POD, TEXT, Term, child, derived, entries_of, entry_at, list_of
from podgraft.convert.kyverno.cases import ABSENT, Cases, always, either
from podgraft.convert.kyverno.expressions import ALL_VALUES, ANY_KEY, mapping_of
from podgraft.convert.source import CannotImportError
from podgraft.kube.objects import CONTAINER_LISTS

_HAS_REGISTRY = '{0}.matches("^([^/]*[.:][^/]*|localhost)/")'
_REST = f'({_HAS_REGISTRY} ? {{0}}.substring({{0}}.indexOf("/") + 1) : {{0}})'
_TAG = f'({_REST}.split("@")[0] + ":latest").split(":")[1]'


def images() -> Term:
    lists = {field: partial(_of_list, field) for field in CONTAINER_LISTS}
    return mapping_of("images", lists | {"ephemeralContainers": lambda: always(ABSENT)})


def with_image_variable(text: str) -> str:
    """The same expression, shorter, for a place where a graft has the variable `image`."""
    return text.replace(_TAG.format("container.image"), "image.tag").replace(
        _REST.format("container.image"), "image.rest"
    )


def _of_list(field: str) -> Cases:
    containers = child(child(POD, "spec"), field)
    entries = entries_of(containers)

    def named(name: Term) -> Cases:
        if name.is_constant:
            found = entry_at(entries._replace(keep=comparison(child(entries.item, "name"), "==", name)), 0)
            return either(found.present, _parts(child(found, "image")), ABSENT)
        if not name.is_field or name.optional or name.reads != child(entries.item, "name").reads:
            raise CannotImportError(
                f"images.{field} is looked up by something else than the name of one of them"
            )
        element = replace(entries.item, text=name.text.removesuffix(".name"))
        return always(_parts(child(element, "image")))

    every = always(list_of(entries._replace(item=_parts(child(entries.item, "image")))))
    return either(
        containers.present, mapping_of(f"images.{field}", {ANY_KEY: named, ALL_VALUES: lambda: every}), ABSENT
    )


def _parts(image: Term) -> Term:
    def part(template: str) -> Term:
        return derived(template.format(image.text), TEXT, image)

    registry = f'({_HAS_REGISTRY} ? {{0}}.split("/")[0] : "docker.io")'
    path = f'{_REST}.split("@")[0].split(":")[0]'
    only_digest = atom(f'{image.text}.matches("(^|/)[^/:]*@")', image.reads)
    has_digest = atom(f'{image.text}.contains("@")', image.reads)
    digest = '({0} + "@").split("@")[1]'
    tagged = f'({registry} + "/" + {path} + ":" + {_TAG})'
    members = {
        "registry": always(replace(part(registry), origin=("registry", image), never_empty=True)),
        "path": always(part(path)),
        "name": always(part(f'{path}.find("[^/]*$")')),
        "tag": either(only_digest, ABSENT, part(_TAG)),
        "digest": either(has_digest, part(digest), ABSENT),
        "reference": either(has_digest, part(f'({registry} + "/" + {path} + "@" + {digest})'), part(tagged)),
        "referenceWithTag": either(only_digest, part(f'({registry} + "/" + {path} + ":")'), part(tagged)),
    }
    lookups = {name: partial(members.__getitem__, name) for name in members}
    return replace(mapping_of(f"images.*.{image.text}", lookups), reads=image.reads)
