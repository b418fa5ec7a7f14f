"""Which of a zip's files, or a workbook's sheets, belong to a source."""

from ra_ngcf.config.settings import Interactions, Source
from ra_ngcf.errors import UserError
from ra_ngcf.ingest import columnar, columns, json_text
from ra_ngcf.ingest.files import File
from ra_ngcf.ingest.header import Sniffer

ATTACHMENTS = (".pdf", ".png", ".jpg", ".jpeg", ".gif", ".doc", ".docx", ".html", ".md")


def others(source: Source, kind: str, files: list[File]) -> list[File]:
    """Those, such as notes, that are not the source's while others are."""
    sniffer, members = Sniffer(source), [file for file in files if file.member]

    def names(member: File) -> frozenset[str]:
        if member.member.lower().endswith(ATTACHMENTS):
            return frozenset()
        if kind == "parquet":
            return frozenset(columnar.survey(member)[0].names if member.head(4) == b"PAR1" else ())
        return frozenset(
            json_text.first_keys(member, source.encoding) if kind == "json" else sniffer.layout(member).names
        )

    headers = {member: names(member) for member in members}
    own = {member: found for member, found in headers.items() if columns.has_required(list(found), source)}
    if not isinstance(source, Interactions):  # the visits beside it have an item and a user column too
        log = Interactions(path=source.path)
        own = {member: found for member, found in own.items() if not columns.has_required(list(found), log)} or own
        if len(set(own.values())) > 1:
            raise UserError(
                f"{source.path} holds several tables with {source.required[0]}: {', '.join(m.member for m in own)}. "
                "Save the one that is meant as a file of its own."
            )
    return [member for member in members if member not in own] if own else []
