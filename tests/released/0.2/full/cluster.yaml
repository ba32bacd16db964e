# A write to Kubernetes, with the keys that the import gives one.
credentials:
  cluster: {hosts: ["cluster.example:6443"], prefix: "Bearer ", secret: CLUSTER, ca: ca.crt}

tools:
  scale_deployment:
    description: Scale a deployment.
    effect: write
    high_impact: true
    conditional: true
    input:
      type: object
      properties:
        name: {type: string, maxLength: 63}
        replicas: {type: integer, minimum: 0, maximum: 20}
      required: [name, replicas]
    http:
      method: PATCH
      url: &scale "https://cluster.example:6443/apis/apps/v1/namespaces/default/deployments/{name}/scale"
      credential: cluster
      headers: {Content-Type: application/merge-patch+json}
      body: 'merge({"spec": {"replicas": args.replicas}}, {"metadata": {"resourceVersion": resource.metadata.resourceVersion}})'
      conflict: [409]
      inspect:
        url: *scale
        version: resource.metadata.uid + "/" + string(resource.metadata.?generation.orValue(0))
        volatile: [metadata.resourceVersion, status]
        omit: [metadata.managedFields]
        dry_run: {query: {dryRun: All}}

rules:
  - {name: operators, roles: [operator], tools: [scale_deployment], then: allow}
