"""The words of SOS JobScheduler that have no counterpart here. An attribute ends in "="."""

_AGENTS = "start a scheduler on that host, with the same store and only its own jobs"
_MEMBERS = "schedulers that share a store see each other; remove it"
_JAVA = "there is no Java here; remove it"
_WEB = "use the dashboard and its JSON API"

REFUSED = {
    "scheduler_script": "do that work in the application, before it starts the scheduler",
    "start_time_function=": "schedule the job from Python, with a trigger of your own",
    "remote_scheduler=": _AGENTS,
    "remote_schedulers": _AGENTS,
    "main_scheduler=": _MEMBERS,
    "supervisor=": _MEMBERS,
    "cluster": _MEMBERS,
    "java_class=": _JAVA,
    "java_class_path=": _JAVA,
    "java_options=": _JAVA,
    "plugins": _JAVA,
    "http_server": _WEB,
    "web_services": _WEB,
    "web_service=": _WEB,
    "base": "move what that file holds into this one, or into the hot folder",
    "login": "run the program through sudo, or the scheduler as that user",
    "spooler_id=": "give each scheduler a folder with its own jobs",
    "min_tasks=": 'for a job that always runs, write <run_time repeat="1"/>',
    "temporary=": "a job stays until its definition is removed",
    "xml_payload": "pass the data in <params>",
    "node=": "give the included file a <params> of its own",
}
"""These would change what runs, so they are problems. Each has its way out."""

HARMLESS = {
    "config": ("log_dir=", "priority_max=", "mail_xslt_stylesheet=", "extensions"),
    "job": (
        *("visible=", "priority=", "log_append=", "separate_process=", "replace="),
        *("idle_timeout=", "force_idle_timeout=", "mail_xslt_stylesheet=", "extensions"),
        *("warn_if_shorter_than=", "warn_if_longer_than="),
    ),
    "settings": (
        *("log_level", "history", "history_on_process", "history_with_log"),
        *("mail_on_process", "mail_on_delay_after_error"),
    ),
    "job_chain": ("visible=", "replace=", "extensions"),
    "job_chain_node": ("extensions",),
    "file_order_source": ("delay_after_error=", "alert_when_directory_missing="),
    "process_class": ("replace=",),
    "process_classes": ("ignore=",),
    "security": ("ignore_unknown_hosts=",),
}
"""These only tune SOS's own processes, logs and screens, so they are warnings."""
