apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: planningtasks.epcc.internal
spec:
  group: epcc.internal
  scope: Namespaced
  names: { kind: PlanningTask, plural: planningtasks, singular: planningtask }
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: { status: {} }
      additionalPrinterColumns:
        - { name: Bundle, type: string, jsonPath: .spec.bundle }
        - { name: Trial, type: string, jsonPath: .spec.trial.bundle }
        - { name: Age, type: date, jsonPath: .metadata.creationTimestamp }
      schema:
        openAPIV3Schema:
          description: A task that planners serve under this resource's name.
          type: object
          required: [spec]
          properties:
            spec:
              description: Each bundle is a path within the models' folder, an absolute path, or an object store's URL.
              type: object
              required: [bundle]
              properties:
                bundle:
                  description: The version that robots get by default.
                  type: string
                  minLength: 1
                groups:
                  description: A bundle for each group of robots that is pinned to one.
                  type: object
                  additionalProperties: { type: string, minLength: 1 }
                trial:
                  description: A bundle for a share of the other robots, picked by name.
                  type: object
                  required: [bundle, share]
                  properties:
                    bundle: { type: string, minLength: 1 }
                    share: { type: number, minimum: 0, maximum: 1 }
                keep:
                  description: Bundles for episodes that began on them elsewhere, and robots that name their digest.
                  type: array
                  items: { type: string, minLength: 1 }
            status:
              type: object
              properties:
                replicas:
                  description: Each replica's report, by its pod's name.
                  type: object
                  additionalProperties:
                    type: object
                    required: [reportedAt]
                    properties:
                      observedGeneration: { type: integer, format: int64 }
                      ready:
                        description: Whether that generation is in force.
                        type: boolean
                      digests:
                        description: What is served. With an error, it is an earlier generation's, or nothing.
                        type: array
                        items:
                          type: object
                          properties:
                            bundle: { type: string }
                            digest: { type: string }
                      error: { type: string }
                      reportedAt: { type: string, format: date-time }
