TASKS = {
    "default": {
        "BACKEND": "duebell.django.Backend",
        "QUEUES": ["default", "mail", "spare"],
        "OPTIONS": {"outbox": True, "max_attempts": 5},
    },
    "direct": {"BACKEND": "duebell.django.Backend", "QUEUES": [], "OPTIONS": {"timeout": "1s"}},
    "immediate": {"BACKEND": "django.tasks.backends.immediate.ImmediateBackend"},
}
TIME_ZONE = "Asia/Tokyo"
