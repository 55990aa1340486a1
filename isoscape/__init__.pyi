from . import assignment as assignment
from . import bedrock as bedrock
from . import unmix as unmix
from .assignment.conversions import tissues as tissues
from .assignment.job import assign as assign
from .assignment.local_job import local as local
from .bedrock.units import bedrock_ratio as bedrock_ratio
from .catalogue.recipes import fetch as fetch
from .catalogue.recipes import sources as sources
from .errors import IsoscapeError as IsoscapeError
from .errors import IsoscapeWarning as IsoscapeWarning
from .evaluation.model import Model as Model
from .forest.model import Forest as Forest
from .grid import Grid as Grid
from .mapping.build import build as build
from .mapping.check import check as check
from .mapping.demo import demo as demo
from .mapping.init import init as init
from .mapping.inputs import gather as gather
from .mapping.open_maps import open_maps as open_maps
from .mapping.stack import write_stack as write_stack
from .planning.job import plan as plan
from .recipe.reading import read_recipe as read_recipe
from .stack.model import Stack as Stack
from .study.job import evaluate as evaluate

__version__: str
