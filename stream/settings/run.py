"""All the tables together."""

import thinning.settings
from stream.settings.cluster import ClusterSettings
from stream.settings.feed import FeedSettings
from stream.settings.input import InputSettings
from stream.settings.output import OutputSettings
from stream.settings.windows import WindowSettings
from thinning.settings import Settings as ThinningSettings


class Settings(thinning.settings.Table):
    thinning: ThinningSettings = ThinningSettings()
    input: InputSettings = InputSettings()
    output: OutputSettings = OutputSettings()
    windows: WindowSettings = WindowSettings()
    feed: FeedSettings = FeedSettings()
    cluster: ClusterSettings = ClusterSettings()
