from celery import shared_task

from dispatch.calls import pipeline, second_look


@shared_task(name="dispatch.advance")  # type: ignore[untyped-decorator]
def advance(call_id: str) -> None:
    pipeline.advance(call_id)


@shared_task(name="dispatch.look_again")  # type: ignore[untyped-decorator]
def look_again(call_id: str) -> None:
    second_look.look_again(call_id)
