"""The scheduler's half inside a Celery worker.

hooks        joins a starting worker, and hears what only its main process learns
wrapping     puts a claim around every task
receiving    takes a batch's message, and passes it to the pool or to the event loop
batches      runs one message's tasks in a slot of the pool. A lone run is a batch of one
event_loop   runs the tasks that only wait on the network, many at once
execution    one claimed attempt, from its start to its outcome
claims       the statements for that, on a connection that stays open
results      django-celery-results' rows, saved a batch at a time
task_events  what Flower hears of a batch's tasks
running      the attempts in this process: stopping them, and saving their logs
interruption raises in a task from outside, where that is safe
board        the attempts in a prefork pool's children, as the main process sees them
supervisor   renews leases and enforces timeouts, for both
"""
