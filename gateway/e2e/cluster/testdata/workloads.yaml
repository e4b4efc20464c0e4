# One of each workload, a Service and a claim. The Job waits for its gate to be removed.
apiVersion: apps/v1
kind: Deployment
metadata: {name: deployment, labels: {age: old}}
spec:
  replicas: 2
  selector: {matchLabels: {app: deployment}}
  template:
    metadata: {labels: {app: deployment, age: old}}
    spec: {terminationGracePeriodSeconds: 1, containers: [{name: app, image: "postern.test/postern:test", args: [stock]}]}
---
apiVersion: apps/v1
kind: ReplicaSet
metadata: {name: replicaset, labels: {age: old}}
spec:
  replicas: 2
  selector: {matchLabels: {app: replicaset}}
  template:
    metadata: {labels: {app: replicaset, age: old}}
    spec: {terminationGracePeriodSeconds: 1, containers: [{name: app, image: "postern.test/postern:test", args: [stock]}]}
---
apiVersion: v1
kind: ReplicationController
metadata: {name: controller, labels: {age: old}}
spec:
  replicas: 2
  template:
    metadata: {labels: {app: controller, age: old}}
    spec: {terminationGracePeriodSeconds: 1, containers: [{name: app, image: "postern.test/postern:test", args: [stock]}]}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: statefulset, labels: {age: old}}
spec:
  replicas: 2
  selector: {matchLabels: {app: statefulset}}
  template:
    metadata: {labels: {app: statefulset, age: old}}
    spec: {terminationGracePeriodSeconds: 1, containers: [{name: app, image: "postern.test/postern:test", args: [stock]}]}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: daemonset, labels: {age: old}}
spec:
  selector: {matchLabels: {app: daemonset}}
  template:
    metadata: {labels: {app: daemonset, age: old}}
    spec: {terminationGracePeriodSeconds: 1, containers: [{name: app, image: "postern.test/postern:test", args: [stock]}]}
---
apiVersion: batch/v1
kind: Job
metadata: {name: job, labels: {age: old}}
spec:
  template:
    metadata: {labels: {app: job, age: old}}
    spec: {restartPolicy: Never, schedulingGates: [{name: example.com/wait}], terminationGracePeriodSeconds: 1, containers: [{name: app, image: "postern.test/postern:test", args: [version]}]}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: cronjob, labels: {age: old}}
spec:
  schedule: 0 0 29 2 *
  jobTemplate:
    spec:
      template:
        metadata: {labels: {app: cronjob, age: old}}
        spec: {restartPolicy: Never, terminationGracePeriodSeconds: 1, containers: [{name: app, image: "postern.test/postern:test", args: [version]}]}
---
apiVersion: v1
kind: Pod
metadata: {name: pod, labels: {age: old}}
spec: {terminationGracePeriodSeconds: 1, containers: [{name: app, image: "postern.test/postern:test", args: [stock]}]}
---
apiVersion: v1
kind: Service
metadata: {name: service, labels: {age: old}}
spec: {selector: {app: deployment}, ports: [{port: 80}]}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: claim, labels: {age: old}}
spec: {storageClassName: plain, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
