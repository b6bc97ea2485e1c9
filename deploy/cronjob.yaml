# Kubernetes drives a job, and Showrunner keeps its record and its limits. The pod needs no beat,
# worker or broker. Give the job no schedule of its own, or beat will run it too:
#
#   showrunner jobs add clear-sessions --task scheduler.manage --args '["clearsessions"]' --timeout 30m
apiVersion: batch/v1
kind: CronJob
metadata:
  name: clear-sessions
spec:
  schedule: "30 4 * * *"
  timeZone: Europe/Paris
  startingDeadlineSeconds: 300
  # The job's overlap policy decides. It also sees runs that were started in any other way.
  concurrencyPolicy: Allow
  jobTemplate:
    spec:
      backoffLimit: 2
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          terminationGracePeriodSeconds: 30
          securityContext:
            runAsNonRoot: true
          containers:
            - name: job
              image: showrunner:latest # Built from the Dockerfile, and pushed to your registry.
              # Every pod of one Job has the same key, so they are attempts of one run, and a
              # success is never repeated.
              command: [showrunner, jobs, run, clear-sessions, --key, $(JOB_NAME)]
              env:
                - name: JOB_NAME
                  valueFrom:
                    fieldRef:
                      fieldPath: metadata.labels['batch.kubernetes.io/job-name']
                - name: SCHEDULER_ALLOW_COMMANDS
                  value: "true"
              envFrom:
                - secretRef:
                    name: showrunner # DATABASE_URL, REDIS_URL and SECRET_KEY
              securityContext:
                allowPrivilegeEscalation: false
